// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.0;

/// The sandbox's stand-in for USDC: an ERC-20 with EIP-3009, that anyone can mint.
///
/// Its code is put in place with `anvil_setCode`, so no constructor runs. Its domain, events and
/// revert texts are USDC's, because x402 clients and facilitators go by them.
contract TestToken {
    string public constant name = "USD Coin";
    string public constant symbol = "USDC";
    string public constant version = "2";
    uint8 public constant decimals = 6;

    bytes32 private constant TRANSFER_TYPE = keccak256(
        "TransferWithAuthorization(address from,address to,uint256 value,uint256 validAfter,uint256 validBefore,bytes32 nonce)"
    );

    uint256 public totalSupply;
    mapping(address => uint256) public balanceOf;
    mapping(address => mapping(bytes32 => bool)) public authorizationState;

    event Transfer(address indexed from, address indexed to, uint256 value);
    event AuthorizationUsed(address indexed authorizer, bytes32 indexed nonce);
    event AuthorizationCanceled(address indexed authorizer, bytes32 indexed nonce);

    function mint(address to, uint256 value) external {
        totalSupply += value;
        balanceOf[to] += value;
        emit Transfer(address(0), to, value);
    }

    function transfer(address to, uint256 value) external returns (bool) {
        move(msg.sender, to, value);
        return true;
    }

    function transferWithAuthorization(
        address from, address to, uint256 value, uint256 validAfter, uint256 validBefore, bytes32 nonce,
        uint8 v, bytes32 r, bytes32 s
    ) external {
        transferWithAuthorization(from, to, value, validAfter, validBefore, nonce, abi.encodePacked(r, s, v));
    }

    function transferWithAuthorization(
        address from, address to, uint256 value, uint256 validAfter, uint256 validBefore, bytes32 nonce,
        bytes memory signature
    ) public {
        require(block.timestamp > validAfter, "authorization is not yet valid");
        require(block.timestamp < validBefore, "authorization is expired");
        spend(from, nonce);
        bytes32 terms = keccak256(abi.encode(TRANSFER_TYPE, from, to, value, validAfter, validBefore, nonce));
        require(isSigned(from, keccak256(abi.encodePacked(hex"1901", DOMAIN_SEPARATOR(), terms)), signature), "invalid signature");
        emit AuthorizationUsed(from, nonce);
        move(from, to, value);
    }

    /// USDC wants a signature for this. Here the payer just calls it.
    function cancelAuthorization(bytes32 nonce) external {
        spend(msg.sender, nonce);
        emit AuthorizationCanceled(msg.sender, nonce);
    }

    function DOMAIN_SEPARATOR() public view returns (bytes32) {
        return keccak256(abi.encode(
            keccak256("EIP712Domain(string name,string version,uint256 chainId,address verifyingContract)"),
            keccak256(bytes(name)), keccak256(bytes(version)), block.chainid, address(this)
        ));
    }

    function spend(address payer, bytes32 nonce) private {
        require(!authorizationState[payer][nonce], "authorization is used or canceled");
        authorizationState[payer][nonce] = true;
    }

    function isSigned(address payer, bytes32 digest, bytes memory signature) private view returns (bool) {
        if (payer.code.length > 0) {
            bytes4 isValidSignature = 0x1626ba7e;
            (bool answered, bytes memory answer) = payer.staticcall(abi.encodeWithSelector(isValidSignature, digest, signature));
            return answered && answer.length >= 32 && bytes32(answer) == bytes32(isValidSignature);
        }
        if (signature.length != 65 || payer == address(0)) return false;
        (bytes32 r, bytes32 s) = abi.decode(signature, (bytes32, bytes32));
        return ecrecover(digest, uint8(signature[64]), r, s) == payer;
    }

    function move(address from, address to, uint256 value) private {
        require(balanceOf[from] >= value, "ERC20: transfer amount exceeds balance");
        balanceOf[from] -= value;
        balanceOf[to] += value;
        emit Transfer(from, to, value);
    }
}
